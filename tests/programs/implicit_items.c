// Compute constructs to which GCC adds items, or from which it drops one.
int main(int argc, char **argv) {
  (void)argv;
  double a[10] = {0}, b[20] = {0}, c[30] = {0}, sum = 0;
#pragma acc parallel copyin(a, b) // adds argc and c
  for (int i = 0; i < argc; i++) {
    c[i] = a[i] + b[i];
  }
#pragma acc parallel loop copy(a, b) // drops b
  for (int i = 0; i < 10; i++) a[i] = c[i];
#pragma acc parallel loop reduction(+ : sum) copy(b) // adds sum
  for (int i = 0; i < 10; i++) sum += b[i];
  return (int)sum;
}
