// A STAND-IN for the call that registers device code with libgomp, since the installed one refuses what newer
// compilers pass. It does nothing. It is never installed.
void GOMP_offload_register_ver(void) {}
