// A store usually waits for the loads that it depends on. If its address is known by then, its test and its
// marks can use that time.
#pragma once

#include "inject/kernels/machine/patch/groups.h"

// The index of the instruction before which a site of the run is tested. That is the site's own, or an
// earlier one that comes after the site before it.
uint32_t test_index_of(const struct code *code, const site_list *sites, struct run run, size_t site);
