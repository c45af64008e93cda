#include "explain/queueing.h"
struct queueing queueing_in(const struct record *record)
{
    (void)record;
    return (struct queueing){0};
}
