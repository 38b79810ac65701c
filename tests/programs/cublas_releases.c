// With RELEASE, a STAND-IN for one release of cuBLAS, whose routine gives that number. Without it, a caller.
#ifdef RELEASE
int cublasSscal_v2(void) { return RELEASE; }
#else
int cublasSscal_v2(void *handle, int count, const float *alpha, float *x, int increment);
int ask(void) {
  volatile int release = cublasSscal_v2(0, 0, 0, 0, 0); // a tail call would hide who asks
  return release;
}
#endif
