// Changes to MLIR text that often leave it valid, and so reach the passes.
// Changed bytes seldom parse.

#ifndef PW_TEST_FUZZ_MUTATIONS_H
#define PW_TEST_FUZZ_MUTATIONS_H

#include "llvm/ADT/ArrayRef.h"

#include <random>
#include <string>
#include <vector>

namespace pw::fuzz {

/// Words that can stand for each other. The first kind stands for any number.
using Kinds = llvm::ArrayRef<std::vector<std::string>>;

/// Replaces a word with another of its kind, in one place or everywhere.
std::string replaceToken(const std::string &text, Kinds kinds,
                         std::minstd_rand &random);

/// Replaces a word or a value, or drops, repeats or moves a line.
std::string mutateKernels(const std::string &text, std::minstd_rand &random);

} // namespace pw::fuzz

#endif // PW_TEST_FUZZ_MUTATIONS_H
