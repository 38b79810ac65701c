// Tails of distributions: the chance of a value at least this far out.
#pragma once

double chi_square_tail(double value, double freedom);
double kolmogorov_tail(double value);
double student_tails(double value, double freedom); // both of them

// The value for which student_tails gives `chance`.
double student_bound(double chance, double freedom);
