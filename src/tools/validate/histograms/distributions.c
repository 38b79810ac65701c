// The series and continued fractions are those of NIST's DLMF, sections 8.7, 8.9 and 8.17.
#include "tools/validate/histograms/distributions.h"

#include <math.h>

enum { MOST_TERMS = 1000000 };
static const double CLOSE = 1e-15, TINY = 1e-300;

// b0 + a1 / (b1 + a2 / (b2 + ...)), by Lentz's method. It begins as {b0, b0, 0}.
struct fraction {
  double value, upper, lower;
};

// Adds the term a / (b + ...) to the fraction, and returns the relative change in its value.
static double extend(struct fraction *fraction, double a, double b) {
  double upper = b + a / fraction->upper;
  double lower = b + a * fraction->lower;
  fraction->upper = upper == 0 ? TINY : upper;
  fraction->lower = 1 / (lower == 0 ? TINY : lower);
  fraction->value *= fraction->upper * fraction->lower;
  return fabs(fraction->upper * fraction->lower - 1);
}

double chi_square_tail(double value, double freedom) {
  if (!(value > 0)) return 1;
  if (isinf(value)) return 0;
  double a = freedom / 2;
  double x = value / 2;
  double scale = exp(a * log(x) - x - lgamma(a));
  // This is the regularised gamma function Q(a, x). Its series converges quickly for a small x, and its
  // continued fraction for a large one.
  if (x < a + 1) {
    double term = 1 / a;
    double sum = term;
    for (int n = 1; n < MOST_TERMS && term > sum * CLOSE; n++) {
      term *= x / (a + n);
      sum += term;
    }
    return fmax(0, 1 - scale * sum);
  }
  struct fraction fraction = {.value = x + 1 - a, .upper = x + 1 - a};
  for (int n = 1; n < MOST_TERMS; n++) {
    double change = extend(&fraction, n * (a - n), x + 2 * n + 1 - a);
    if (!(change > CLOSE)) break;
  }
  return scale / fraction.value;
}

double kolmogorov_tail(double value) {
  if (value < 0.15) return 1;
  // The alternating series is summed from its smallest term, which loses least to rounding.
  double sum = 0;
  for (int k = 100; k > 0; k--) sum = exp(-2 * k * k * value * value) - sum;
  return fmin(1, 2 * sum);
}

// The regularised incomplete beta function. `rest` is 1 - x, without the rounding of that difference.
static double incomplete_beta(double a, double b, double x, double rest) {
  if (x <= 0) return 0;
  if (x > (a + 1) / (a + b + 2) && rest < (b + 1) / (a + b + 2)) return 1 - incomplete_beta(b, a, rest, x);
  struct fraction fraction = {.value = 1, .upper = 1};
  for (int m = 0; m < MOST_TERMS; m++) {
    double odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1));
    double even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2));
    double change = extend(&fraction, odd, 1);
    change += extend(&fraction, even, 1);
    if (change < CLOSE) break;
  }
  return exp(a * log(x) + b * log(rest) + lgamma(a + b) - lgamma(a) - lgamma(b)) / (a * fraction.value);
}

double student_tails(double value, double freedom) {
  double square = value * value;
  return incomplete_beta(freedom / 2, 0.5, freedom / (freedom + square), square / (freedom + square));
}

double student_bound(double chance, double freedom) {
  // The tails shrink as the value grows, so bisection finds it.
  double low = 0;
  double high = 1;
  while (student_tails(high, freedom) > chance) high *= 2;
  for (int i = 0; i < 100; i++) {
    double middle = (low + high) / 2;
    if (student_tails(middle, freedom) > chance)
      low = middle;
    else
      high = middle;
  }
  return high;
}
