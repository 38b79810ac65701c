// Judges the arguments of a library's call against the program's allocations, and describes the faults.
// Everything here needs the lock.
#pragma once

#include "format/description.h"
#include "inject/kernels/host/call_sites.h"
#include "runtimes/library_work.h"

// The bytes from the first of the batch's matrix to its last. For an access that is no array of pointers.
struct range library_matrix_range(const struct access *access, uint64_t batch);
// The same for all its matrices together.
struct range library_whole_range(const struct access *access);

// What is wrong with the bounds or the lifetime of an access that is no array of pointers. The kind is 0 if
// nothing is.
struct kernel_fault library_faults_judge(const struct access *access, uint64_t stream);
// Records that fault. The call will still be made, so the guards that it may break are given up.
void library_faults_report(struct kernel_fault fault, const struct access *access, uint64_t call_site);

// The site under which the checker's kernels log the faults of this argument of a call.
uint32_t library_faults_site(const struct access *access, uint64_t call_site);
// False if the entry is not of such a site.
bool library_faults_decode(const struct context *context, const struct log_entry *entry,
                           struct kernel_fault_description *description);
