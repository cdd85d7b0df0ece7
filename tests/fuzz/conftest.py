from harness import BUILD

# As in CMakeLists.txt: libFuzzer is Clang's, and finds little without ASan.
if not (BUILD / "tests/fuzz/enabled").exists():
    collect_ignore = ["test_fuzz.py"]
