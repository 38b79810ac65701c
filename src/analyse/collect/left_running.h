// Finds the programs of a run that are still running as it ends, and have not used a GPU yet.
#pragma once

#include "analyse/collect/run_folder.h"

// Notes each as a gap. One that has GPU code then keeps the run from passing; see gaps.h.
void left_running_note(const struct run_folder *folder);
