#pragma once

#include <span>
#include <string>
#include <string_view>

namespace ferrule {

std::string_view trim(std::string_view text, std::string_view unwanted = " \t\r\n");
/// ASCII only, whatever the locale.
std::string to_upper(std::string_view text);
/// The word that takes the fewest edits to reach.
std::string_view nearest(std::string_view text, std::span<const std::string_view> words);

}  // namespace ferrule
