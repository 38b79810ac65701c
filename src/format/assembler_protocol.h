// How the kernel checker talks to gputally-assembler, the program in which it has PTX assembled.
//
// usage: gputally-assembler LIBRARY SECONDS MEGABYTES OPTION...
//
// LIBRARY is the driver's PTX compiler, and the options are those of ptxas. Descriptor 0 is a socket, from
// which the program reads the PTX up to its end. It then writes a reply there: this header, the machine code,
// and the compiler's messages. It dies by SIGXCPU if it has used up its time, and by SIGALRM if it was ended
// before it could, as on a busy machine.
#pragma once

#include <stdint.h>

#define ASSEMBLER_FILE_NAME "gputally-assembler"

// The variables in which the user may set its limits. The command passes them on in the control file.
#define ASSEMBLER_TIME_VARIABLE "GPUTALLY_ASSEMBLER_SECONDS"
#define ASSEMBLER_MEMORY_VARIABLE "GPUTALLY_ASSEMBLER_MEGABYTES"

enum assembler_status {
  ASSEMBLER_SUCCEEDED,
  ASSEMBLER_REFUSED,
  ASSEMBLER_LACKED_MEMORY,
  ASSEMBLER_LACKED_LIBRARY,
};

struct assembler_reply {
  uint64_t status;
  uint64_t code_bytes;
  uint64_t message_bytes;
};
