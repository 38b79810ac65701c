// Looks into the frame of each function: the one local variable in which LLVM and nvcc put all of its arrays,
// and whose address they keep in the registers %SP and %SPL.
#pragma once

struct analysis;

// Tells the arrays apart. The compilers take the address of each by adding a number to the frame's register,
// and never take that of an element so. An array therefore reaches no further than the next such number.
// Each register that holds such an address gets its size and origin. This needs the fixed addresses.
void frames_find_arrays(struct analysis *analysis);

// Follows the pointers that -G keeps in the frame. Where only one instruction stores to a slot, and no array
// can reach it, a load gives back the register that was stored.
void frames_find_saved_registers(struct analysis *analysis);
