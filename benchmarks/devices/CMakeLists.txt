# It uses the tests' devices, and so the layers' objects.
get_property(objects GLOBAL PROPERTY ferrule_objects)
add_executable(virtual_device_benchmark EXCLUDE_FROM_ALL
  virtual_devices.cpp ${PROJECT_SOURCE_DIR}/tests/cpp/test_device.cpp)
target_include_directories(virtual_device_benchmark PRIVATE ${PROJECT_SOURCE_DIR}/tests/cpp)
target_link_libraries(virtual_device_benchmark PRIVATE ${objects})
