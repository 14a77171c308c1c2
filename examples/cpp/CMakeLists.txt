cmake_minimum_required(VERSION 3.25)
project(ferrule_examples LANGUAGES CXX)

find_package(ferrule 0.1 REQUIRED)

foreach(example read_digit show_properties)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE ferrule::ferrule)
endforeach()
