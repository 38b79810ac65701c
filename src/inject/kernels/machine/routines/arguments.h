// What patched code tells a routine, and what it gets back. The .ptx files include this too.
//
// A routine is assembled as a kernel, so that it brings all the functions that it calls. A kernel's
// parameters are constants, so its arguments lie on the stack instead, right below its own frame.
#pragma once

#define ARGUMENT_ADDRESS 0 // 64 bits, of which a shared or local address has the lower half
#define ARGUMENT_SITE 8    // the site, with the access's size above it
#define SITE_BITS 27
#define ARGUMENT_HOW 12
#define ARGUMENT_IS_WANTED 16 // other than 0 until the routine has run for this lane
#define ARGUMENT_DROPS 20     // the result

// These are the same for all of a function's calls.
#define ARGUMENT_SHARED_START 24  // the lowest offset in shared memory that the program may use
#define ARGUMENT_SHARED_STATIC 28 // the kernel's static shared memory in bytes, or STATIC_SHARED_UNKNOWN
#define STATIC_SHARED_UNKNOWN 0xFFFFFFFF
#define ARGUMENT_STACK_POINTER 32
#define ARGUMENT_STACK_TOP 36
#define ACCESS_ARGUMENT_BYTES 40

// A copy's own arguments lie below those. Its address is that of its global side, or of its tensor map, and
// its site is that of its source. Its target has the next site.
#define COPY_ARGUMENT_BYTES 48
#define COPY_MEMO (-48) // the local address at which to leave a memo, or 0
#define COPY_MEMO_KEY (-44)
#define COPY_SHARED_SOURCE (-40)
#define COPY_SHARED_TARGET (-36)
#define COPY_BARRIER (-32)
#define COPY_LENGTH (-28)    // the low 16 bits count steps of 16 bytes
#define COPY_RECEIVERS (-24) // of a multicast: the low 16 bits have one for each thread block
#define COPY_COORDINATES (-20)

// A memo says that any box may be loaded from a tensor. It is its key, then the bytes of a box.
#define MEMO_BYTES 8

// A copy's ARGUMENT_HOW holds these.
#define COPY_FROM_GLOBAL 0x1
#define COPY_TO_GLOBAL 0x2
#define COPY_REDUCES 0x4
#define COPY_THROUGH_MAP 0x8
#define COPY_IS_MULTICAST 0x10

// Unwritten shared memory holds these in turn (poison.h). A program may happen to store one of them, but
// hardly both side by side. As floating-point numbers of any size they are small.
#define EVEN_POISON 0xA7A7A75C
#define ODD_POISON 0xA7A7A75D

#define BULK_COPY_ALIGNMENT 16
#define TENSOR_BOX_ALIGNMENT 128
#define SHARED_ALLOCATION_STEP 128 // the hardware rounds a thread block's shared memory up to this
