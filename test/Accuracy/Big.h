// An MPFR number with operators, so that one formula serves it and double.

#ifndef PW_TEST_ACCURACY_BIG_H
#define PW_TEST_ACCURACY_BIG_H

#include <mpfr.h>

namespace pw::accuracy {

class Big {
public:
  Big(double number = 0) {
    mpfr_init2(value, 128);
    mpfr_set_d(value, number, MPFR_RNDN);
  }
  Big(const Big &other) : Big() { mpfr_set(value, other.value, MPFR_RNDN); }
  Big &operator=(const Big &other) {
    if (this != &other)
      mpfr_set(value, other.value, MPFR_RNDN);
    return *this;
  }
  ~Big() { mpfr_clear(value); }

  explicit operator double() const { return mpfr_get_d(value, MPFR_RNDN); }

  template <auto Function, typename... Operands>
  static Big apply(const Operands &...operands) {
    Big result;
    Function(result.value, operands.value..., MPFR_RNDN);
    return result;
  }

  // As friends they do not hide the functions on double.
#define PW_UNARY(name, function)                                               \
  friend Big name(const Big &x) { return apply<function>(x); }
#define PW_BINARY(name, function)                                              \
  friend Big name(const Big &a, const Big &b) { return apply<function>(a, b); }
  // clang-format off
PW_UNARY(operator-, mpfr_neg) PW_UNARY(sqrt, mpfr_sqrt) PW_UNARY(exp, mpfr_exp)
PW_UNARY(exp2, mpfr_exp2) PW_UNARY(expm1, mpfr_expm1) PW_UNARY(log, mpfr_log)
PW_UNARY(log2, mpfr_log2) PW_UNARY(log10, mpfr_log10) PW_UNARY(log1p, mpfr_log1p)
PW_UNARY(sin, mpfr_sin) PW_UNARY(cos, mpfr_cos) PW_UNARY(tan, mpfr_tan)
PW_UNARY(asin, mpfr_asin) PW_UNARY(acos, mpfr_acos) PW_UNARY(atan, mpfr_atan)
PW_UNARY(sinh, mpfr_sinh) PW_UNARY(cosh, mpfr_cosh) PW_UNARY(tanh, mpfr_tanh)
PW_UNARY(asinh, mpfr_asinh) PW_UNARY(acosh, mpfr_acosh) PW_UNARY(atanh, mpfr_atanh)
PW_UNARY(erf, mpfr_erf) PW_UNARY(erfc, mpfr_erfc) PW_UNARY(cbrt, mpfr_cbrt)
PW_UNARY(abs, mpfr_abs) PW_UNARY(digamma, mpfr_digamma)
PW_BINARY(operator+, mpfr_add) PW_BINARY(operator-, mpfr_sub) PW_BINARY(operator*, mpfr_mul)
PW_BINARY(operator/, mpfr_div) PW_BINARY(pow, mpfr_pow) PW_BINARY(atan2, mpfr_atan2)
PW_BINARY(hypot, mpfr_hypot) PW_BINARY(fmod, mpfr_fmod)
#undef PW_UNARY
#undef PW_BINARY

  friend Big lgamma(const Big &x) {
    Big result;
    int sign = 0;
    mpfr_lgamma(result.value, &sign, x.value, MPFR_RNDN);
    return result;
  }
  // clang-format on

private:
  mpfr_t value;
};

} // namespace pw::accuracy

#endif // PW_TEST_ACCURACY_BIG_H
