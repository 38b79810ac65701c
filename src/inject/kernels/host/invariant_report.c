// The kernel checker has no recording of its own, so it hands its failed assertions to the recorder.
#include "base/invariant.h"
#include "inject/kernels/host/driver.h"

void invariant_report(const char *failure) { recorder->stop_checking(failure); }
