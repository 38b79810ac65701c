! Tells gputally about a program's steps, scopes and pools. gputally.h describes each call.
!
! Compile this file with your program; there is no library to link. Without gputally, the calls do nothing.
! Copy it into your project if you like: it works with every later gputally. MIT licence.
module gputally
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: gputally_running, gputally_step, gputally_scope_begin, gputally_scope_end, gputally_keep, &
            gputally_keep_begin, gputally_keep_end, gputally_pool_alloc, gputally_pool_free, gputally_pool_clear

  integer(c_int), parameter :: confstr_name = 1196447060, step = 1, begin_scope = 2, end_scope = 3, &
                               end_keeping = 4, keep = 5, pool_alloc = 6, pool_free = 7, pool_clear = 8
  type(c_funptr), save :: hook = c_null_funptr
  logical, save :: has_asked = .false.

  abstract interface
    function hook_interface(request, address, bytes) bind(c)
      import
      integer(c_int), value :: request
      type(c_ptr), value :: address
      integer(c_size_t), value :: bytes
      integer(c_long) :: hook_interface
    end function
  end interface

  interface
    function confstr(name, answer, bytes) bind(c)
      import
      integer(c_int), value :: name
      type(c_funptr), intent(inout) :: answer
      integer(c_size_t), value :: bytes
      integer(c_size_t) :: confstr
    end function
  end interface

contains

  logical function gputally_running()
    type(c_funptr) :: answer
    if (.not. has_asked) then
      answer = c_null_funptr
      if (confstr(confstr_name, answer, c_sizeof(answer)) == c_sizeof(answer)) hook = answer
      has_asked = .true.
    end if
    gputally_running = c_associated(hook)
  end function

  subroutine gputally_send(request, address, bytes)
    integer(c_int), intent(in) :: request
    type(c_ptr), intent(in) :: address
    integer(c_size_t), intent(in) :: bytes
    procedure(hook_interface), pointer :: call_hook
    integer(c_long), volatile :: ignored
    if (.not. gputally_running()) return
    call c_f_procpointer(hook, call_hook)
    ignored = call_hook(request, address, bytes)
  end subroutine

  subroutine gputally_step()
    call gputally_send(step, c_null_ptr, 0_c_size_t)
  end subroutine

  subroutine gputally_scope_begin(name)
    character(*), intent(in) :: name
    character(len=len_trim(name) + 1, kind=c_char), target :: text
    text = trim(name)//c_null_char
    call gputally_send(begin_scope, c_loc(text(1:1)), 0_c_size_t)
  end subroutine

  subroutine gputally_scope_end()
    call gputally_send(end_scope, c_null_ptr, 0_c_size_t)
  end subroutine

  ! For a mapped array, pass c_loc(array).
  subroutine gputally_keep(resource)
    type(c_ptr), intent(in) :: resource
    call gputally_send(keep, resource, 0_c_size_t)
  end subroutine

  subroutine gputally_keep_begin()
    call gputally_send(begin_scope, c_null_ptr, 0_c_size_t)
  end subroutine

  subroutine gputally_keep_end()
    call gputally_send(end_keeping, c_null_ptr, 0_c_size_t)
  end subroutine

  subroutine gputally_pool_alloc(block, bytes)
    type(c_ptr), intent(in) :: block
    integer(c_size_t), intent(in) :: bytes
    call gputally_send(pool_alloc, block, bytes)
  end subroutine

  subroutine gputally_pool_free(block)
    type(c_ptr), intent(in) :: block
    call gputally_send(pool_free, block, 0_c_size_t)
  end subroutine

  subroutine gputally_pool_clear(start, bytes)
    type(c_ptr), intent(in) :: start
    integer(c_size_t), intent(in) :: bytes
    call gputally_send(pool_clear, start, bytes)
  end subroutine
end module
