// Asks the CUDA driver what kind of memory lies at an address. For any thread.
#pragma once

#include "inject/record/core/call.h"

enum memory_kind { MEMORY_DEVICE, MEMORY_MANAGED, MEMORY_PINNED, MEMORY_PAGEABLE };

// Memory that the driver does not know is pageable. The call may be any library's.
enum memory_kind memory_kind_of(const struct call *call, uint64_t address);
