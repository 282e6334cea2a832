"""Running a tree's tests in the sandbox, and reading each test runner's report."""
