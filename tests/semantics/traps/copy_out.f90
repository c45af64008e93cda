! copy_out FILE: copies the file to stdout through Fortran's runtime, which compares inodes too.
program copy_out
    implicit none
    character(len=4096) :: path
    character(len=:), allocatable :: bytes
    integer :: input, found, length

    call get_command_argument(1, path)
    open (newunit=input, file=path, access='stream', action='read', status='old')
    inquire (file=path, number=found, size=length)
    if (found /= input) error stop 'the path and the unit are not the same file'
    allocate (character(len=length) :: bytes)
    read (input) bytes
    open (10, file='/dev/stdout', access='stream', action='write')
    write (10) bytes
end program
