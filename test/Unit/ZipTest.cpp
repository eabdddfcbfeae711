#include "lib/IO/Zip.h"

#include <gtest/gtest.h>

namespace pw {
namespace {

const std::vector<std::string> contents{"first", "", std::string(300, 'x')};

std::string writeArchive(uint32_t limit) {
  std::string bytes;
  llvm::raw_string_ostream stream(bytes);
  ZipWriter writer(stream, limit);
  for (auto [number, text] : llvm::enumerate(contents))
    writer.add(std::to_string(number),
               [&](llvm::raw_ostream &member) { member << text; });
  writer.finish();
  return bytes;
}

/// The members that can be read.
std::vector<std::string> readArchive(llvm::StringRef bytes) {
  std::vector<std::string> found;
  for (const auto &[name, member] : listZip(bytes).value_or(ZipMembers()))
    if (Buffer storage;
        auto text = expectedToOptional(extract(member, storage)))
      found.push_back(text->str());
  return found;
}

TEST(Zip, HasZip64RecordsOnlyWhereTheyAreNeeded) {
  for (uint32_t limit : {0U, 100U, 450U, UINT32_MAX}) {
    std::string bytes = writeArchive(limit);
    EXPECT_EQ(llvm::StringRef(bytes).contains("PK\6\6"), limit != UINT32_MAX);
    EXPECT_EQ(readArchive(bytes), contents);
    EXPECT_EQ(readArchive("#!/bin/sh\n" + bytes), contents);
  }
}

TEST(Zip, DamageLosesMembersButChangesNone) {
  for (uint32_t limit : {0U, UINT32_MAX}) {
    const std::string whole = writeArchive(limit);
    for (size_t at = 0; at < whole.size(); ++at) {
      EXPECT_TRUE(readArchive(whole.substr(0, at)).empty());
      for (char byte : {'\0', '\10', '\377'})
        for (const std::string &text :
             readArchive(std::string(whole).replace(at, 1, 1, byte)))
          EXPECT_TRUE(llvm::is_contained(contents, text));
    }
  }
}

} // namespace
} // namespace pw
