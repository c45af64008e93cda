/* remover FILE */
#include <stdio.h>

int main(int argc, char **argv)
{
    return argc != 2 || remove(argv[1]) != 0;
}
