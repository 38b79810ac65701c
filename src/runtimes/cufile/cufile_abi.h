// The cuFile layouts that the recorder reads. tests/runtimes/api_table.cpp compares them with cufile.h.
#pragma once

#include <stdint.h>

enum { ABI_CUFILE_DESCRIPTOR = 1, ABI_CUFILE_READ = 0 };

struct abi_cufile_file {
  uint32_t type;
  uint32_t padding;
  int descriptor;
};

struct abi_cufile_request {
  uint32_t mode;
  uint64_t buffer, file_offset, buffer_offset, bytes, file;
  uint32_t operation;
  uint64_t cookie;
};

struct abi_cufile_piece {
  uint64_t buffer, bytes;
};

struct abi_cufile_properties {
  uint32_t major, minor;
  uint64_t sizes[2];
  uint32_t direct_filesystems; // a bit for each kind that has the direct path
  char rest[1024];             // with room for later releases to add to
};
