cmake_minimum_required(VERSION 3.25)
project(read_digit LANGUAGES CXX)

find_package(ferrule 0.1 REQUIRED)

add_executable(read_digit read_digit.cpp)
target_link_libraries(read_digit PRIVATE ferrule::ferrule)
