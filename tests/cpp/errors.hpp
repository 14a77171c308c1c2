#pragma once

#include <gmock/gmock.h>

#include "ferrule/error.hpp"

/// The statement throws a `ferrule::Error` whose message contains `text`.
#define EXPECT_ERROR(statement, text) \
  EXPECT_THAT([&] { statement; },     \
              ::testing::ThrowsMessage<ferrule::Error>(::testing::HasSubstr(text)))
