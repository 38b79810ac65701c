// The texts in the kernel checker's gaps that the analysis goes by.
//
// They are stored in users' files, so they can never change.
#pragma once

// The reasons of a GAP_KERNEL.
#define KERNEL_IS_FILTERED_OUT "--kernel-filter leaves it out"
#define KERNEL_IS_EXCLUDED "--kernel-exclude leaves it out"
#define KERNEL_IS_NVIDIAS "it belongs to one of NVIDIA's libraries"
#define KERNEL_IS_PARTLY_CHECKED "it is checked, "          // how those begin
#define KERNEL_IS_PATCHED "it is checked as machine code: " // likewise; why not as PTX follows

// The subjects of a GAP_IN_KERNELS after which kernels run with no checks and no GAP_KERNEL.
#define ALL_KERNELS "all kernels"
#define KERNELS_OF_A_CONTEXT "the kernels of a context"
