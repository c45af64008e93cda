/* await_served FILE...: under hither, reads each file until an open of it gives a copy. */
#include "scenario.h"

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        await_served(argv[i]);
    return 0;
}
