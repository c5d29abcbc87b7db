# A project of its own: cmake -S examples -B examples-build -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.22)
project(twinvox_examples LANGUAGES CXX)

find_package(twinvox 1.0 REQUIRED)

foreach(example reconstruct correct)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE twinvox::twinvox)
endforeach()
