// A STAND-IN for some entry points of libomptarget, which do nothing. It is never installed.
void begin(void) __asm__("__tgt_target_data_begin_mapper");
void begin(void) {}

int launch(void) __asm__("__tgt_target_teams_mapper");
int launch(void) { return 0; }

void require(void) __asm__("__tgt_register_requires");
void require(void) {}
