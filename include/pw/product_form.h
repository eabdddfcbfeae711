/* What the `width` of a pwrt_product says besides the bytes of a factor, which
 * are its lowest byte. Factors of two bytes are bf16, and are summed in f32. */

#ifndef PW_PRODUCT_FORM_H
#define PW_PRODUCT_FORM_H

enum {
  PW_PRODUCT_BYTES = 0xFF,
  /* The factors are f16. */
  PW_PRODUCT_F16 = 1 << 8,
  /* The result is rounded to the factors' type. */
  PW_PRODUCT_ROUNDS = 1 << 9,
  /* The product is added to what the result holds. */
  PW_PRODUCT_ADDS = 1 << 10,

  /* From this bit on are 16 that count how many times PW_PRODUCT_TERMS one
     accumulator may take. 0 stands for once in f32, and else for all terms. */
  PW_PRODUCT_BLOCK_SHIFT = 16,
  PW_PRODUCT_TERMS = 1024,
  /* From this bit on is the count of partial results, which lie one behind the
     other. The blocks of terms are dealt to them in turn. 0 stands for 1. */
  PW_PRODUCT_PARTS_SHIFT = 32
};

#endif /* PW_PRODUCT_FORM_H */
