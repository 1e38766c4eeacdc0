// Run by the build, which does not fail for want of YuNet.
#include <iostream>

#include <swaflow/model/faces/detector.hpp>

int main() { std::cerr << swaflow::faces::choose_detector("auto", {}).warning; }
