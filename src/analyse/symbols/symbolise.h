// Turns code addresses into functions and source lines, from the modules' files on this machine.
#pragma once

#include "analyse/symbols/code.h"

// Gives every address that has no frames at least one. Debug information, which can be slow to load, is read
// only for the modules that `wants_lines`. A debuginfod server is asked if DEBUGINFOD_URLS is set.
void symbolise(struct code *code, bool (*wants_lines)(const struct module *));
