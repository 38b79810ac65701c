// Makes three cuFFT plans, and destroys them only if it has an argument.
#include <cufft.h>

int main(int argc, char **) {
  for (int i = 0; i < 3; i++) {
    cufftHandle plan;
    if (cufftPlan1d(&plan, 100003, CUFFT_C2C, 1)) return 1;
    if (argc > 1) cufftDestroy(plan);
  }
}
