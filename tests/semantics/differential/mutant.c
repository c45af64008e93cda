/* What the linker puts in place of a function of the library, to break it. */

void do_nothing(void);

void do_nothing(void)
{
}
