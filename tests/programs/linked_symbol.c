// Is linked to a function of CUDA 11.7, and calls it if it has an argument.
int cuInit(unsigned), cuStreamWaitValue32_v2(void *, long, unsigned, unsigned);

int main(int argc, char **argv) { return cuInit(0) || (argc > 1 && cuStreamWaitValue32_v2(argv, 0, 0, 0)); }
