// Tries NCCL's collectives on a communicator of one rank. A send or a receive would wait for its partner.
#include "trial.h"

#include <nccl.h>

static void set(struct trial *trial, struct operand operand, uint64_t value) {
  if (operand_is_argument(operand)) trial->call.arguments[operand.value] = value;
}

static void try_collective(const struct api *api, ncclComm_t communicator, ncclDataType_t type,
                           uint32_t bytes) {
  struct trial trial = trial_begin(api);
  if (!trial.call.real) return; // it came with a later NCCL
  set(&trial, api->operands.from, trial_slot());
  set(&trial, api->operands.to, trial_slot());
  set(&trial, api->operands.count, 1001);
  set(&trial, api->operands.unit, type);
  set(&trial, api->operands.handle, (uint64_t)communicator);
  trial.part_bytes = bytes;
  trial.spreads_nans = true;
  trial_run(&trial);
}

void try_collectives(void) {
  ncclComm_t communicator;
  if (ncclCommInitAll(&communicator, 1, NULL)) return;
  for (const struct api *api = api_table; api < api_table + API_COUNT; api++) {
    if (api->operands.work.form == FORM_NONE || api->operands.work.value != WORK_OF_COLLECTIVE) continue;
    if (api->row == API_ncclSend || api->row == API_ncclRecv) continue;
    try_collective(api, communicator, ncclFloat16, 2);
    try_collective(api, communicator, ncclFloat32, 4);
    try_collective(api, communicator, ncclFloat64, 8);
  }
  ncclCommDestroy(communicator);
}
