# GCC's code for x86-64 is assembled after this file (inlined_checks.specs). A call before each load and store
# would take most of a loop's time. So the macro `call` below replaces those calls with a test of a permit, and
# calls the watcher only if that fails. entry_points.c has the same tests in C, and permits.h the layout.
#
# The address is in %rdi. The compiler expects a call, so %rax, %rcx, %rsi and the flags are free.

.set .Lgputally_start, 0
.set .Lgputally_count, 8
.set .Lgputally_caller, 16
.set .Lgputally_written, 24
.set .Lgputally_cells, 32
.set .Lgputally_permit_bytes, 64
.set .Lgputally_bank_size, 512
.set .Lgputally_store_bank, 5

# Accesses take the permits of their bank in turn, so those of one loop do not share any.
.set .Lgputally_turn, 0

# An executable reaches a thread-local variable of its own in one instruction, which saves a loop a sixth of its
# time. So it defines this one, and the watcher then uses that definition in place of its own.
.ifdef .Lgputally_is_for_executable
  .pushsection .tdata.gputally_permits_1, "awTG", @progbits, gputally_permits_1, comdat
  .weak gputally_permits_1
  .size gputally_permits_1, 8
  .balign 8
gputally_permits_1:
  .quad gputally_no_permits
  .popsection
.endif

# Leaves the thread's permits in %rcx, and this one's offset from there in .Lgputally_permit.
.macro gputally_find_permit bank
  .set .Lgputally_turn, (.Lgputally_turn + 1) % .Lgputally_bank_size
  .set .Lgputally_permit, (\bank * .Lgputally_bank_size + .Lgputally_turn) * .Lgputally_permit_bytes
  .ifdef .Lgputally_is_for_executable
    movq %fs:gputally_permits_1@tpoff, %rcx
  .else
    movq gputally_permits_1@gottpoff(%rip), %rcx
    movq %fs:(%rcx), %rcx
  .endif
.endm

# The call stays in line, so that its return address has the access's source line and can be unwound from.
.macro gputally_load bytes, bank
  gputally_find_permit \bank
  movq %rdi, %rax
  subq .Lgputally_permit + .Lgputally_start(%rcx), %rax
  cmpq .Lgputally_permit + .Lgputally_count(%rcx), %rax
  jb .Lgputally_done\@
  leaq .Lgputally_permit(%rcx), %rsi
  callq *gputally_missed_load\bytes@GOTPCREL(%rip)
.Lgputally_done\@:
.endm

.macro gputally_store bytes
  gputally_find_permit .Lgputally_store_bank
  movq %rdi, %rax
  subq .Lgputally_permit + .Lgputally_start(%rcx), %rax
  cmpq .Lgputally_permit + .Lgputally_count(%rcx), %rax
  jae .Lgputally_missed\@
  leaq .Lgputally_done\@(%rip), %rsi
  cmpq .Lgputally_permit + .Lgputally_caller(%rcx), %rsi
  jne .Lgputally_missed\@
  testb $3, %al
  jnz .Lgputally_missed\@
  addq .Lgputally_permit + .Lgputally_cells(%rcx), %rax
  movq .Lgputally_permit + .Lgputally_written(%rcx), %rsi
  .if \bytes == 4
    movl %esi, (%rax)
  .else
    movq %rsi, (%rax)
  .endif
  .if \bytes == 16
    movq %rsi, 8(%rax)
  .endif
  prefetcht1 4096(%rax) # the next permit will look at these cells
  jmp .Lgputally_done\@
.Lgputally_missed\@:
  leaq .Lgputally_permit(%rcx), %rsi
  callq *gputally_missed_store\bytes@GOTPCREL(%rip)
.Lgputally_done\@:
.endm

# If the target of a call is the watcher's function `name`, assembles `replacement`.
.macro gputally_replace name, replacement, target:vararg
  .ifc *\name@GOTPCREL(%rip),\target
    \replacement
    .set .Lgputally_is_replaced, 1
  .endif
.endm

.macro gputally_call target:vararg
  .set .Lgputally_is_replaced, 0
  gputally_replace __tsan_read1, "gputally_load 1, 0", \target
  gputally_replace __tsan_read2, "gputally_load 2, 1", \target
  gputally_replace __tsan_read4, "gputally_load 4, 2", \target
  gputally_replace __tsan_read8, "gputally_load 8, 3", \target
  gputally_replace __tsan_read16, "gputally_load 16, 4", \target
  gputally_replace __tsan_write4, "gputally_store 4", \target
  gputally_replace __tsan_write8, "gputally_store 8", \target
  gputally_replace __tsan_write16, "gputally_store 16", \target
  # Any other call is assembled as it stands, so the macro must give way to the instruction for a moment.
  .if !.Lgputally_is_replaced
    .purgem call
    call \target
    gputally_take_over_call
  .endif
.endm

.macro gputally_take_over_call
  .macro call operand:vararg
    gputally_call \operand
  .endm
.endm
gputally_take_over_call
