/* v_exp_each for NEON in float32, with maths.h's polynomial and bound. NEON's fused multiply-add
 * overwrites its addend, so Horner's rule would copy a constant at every step. Summing powers
 * copies nothing, and its chains are shorter, which in-order cores need. */
INLINE void v_exp_each(size_t count, vreal d[], exp_gain gain) {
  _Static_assert(sizeof exp2_coefficients == 6 * sizeof(real), "written out for the fifth degree");
  const real *const last = exp2_coefficients + 5;
  const vreal rounder = v_set(ROUNDER + EXPONENT_BIAS);
  vreal whole[BUNDLE], square[BUNDLE], high[BUNDLE], low[BUNDLE];
  EACH (i, count) d[i] = v_max(v_set(-EXPONENT_BIAS), d[i] * v_set(gain.to_base_2));
  EACH (i, count) whole[i] = d[i] + rounder;
  EACH (i, count) d[i] -= whole[i] - rounder;
  EACH (i, count) square[i] = d[i] * d[i];
  EACH (i, count) low[i] = v_fma(square[i], v_set(last[-2]), d[i] * v_set(last[-1]));
  EACH (i, count) high[i] = v_fma(square[i], v_set(last[-4]), d[i] * v_set(last[-3]));
  EACH (i, count) high[i] = v_fma(square[i] * d[i], v_set(last[-5]), high[i]);
  EACH (i, count) low[i] = v_fma(square[i], high[i], low[i]);
  EACH (i, count) whole[i] = v_from_bits(v_bits(whole[i]) << FRACTION_BITS);
  EACH (i, count) d[i] = v_fma(whole[i], low[i], whole[i]);
}
