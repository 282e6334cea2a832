"""Reading Maven's and Gradle's results, Java's stubs, and the test settings in build files."""

import pytest
from folkmoot.actors.parsing import java, syntax
from folkmoot.actors.settings import runner_profiles
from folkmoot.actors.settings.run import Tests as Settings
from folkmoot.actors.verdicts import assertions, mixed
from folkmoot.actors.verdicts.runners import jvm
from folkmoot.actors.verdicts.sides import Sides

PATH = "b/src/test/java/org/SumTest.java"
FILES = {
    "a/src/test/java/org/SumTest.java": "",
    PATH: '@Disabled("later") @Test void off() {}\n@Test void aborted() {}\nclass Extra {}',
    "b/src/main/java/org/Sum.java": "",
}
REPORT = """<testsuite>
<testcase classname="org.SumTest" name="adds(int, int)[2]"><flakyFailure/></testcase>
<testcase classname="org.SumTest$Odd" name="rounds{TestInfo}">
<error type="java.lang.IllegalStateException" message="no">\tat org.Sum.of(Sum.java:7)</error>
</testcase>
<testcase classname="org.SumTest$Even" name=""><error type="a.Broken"/></testcase>
<testcase classname="org.SumTest" name="off"><skipped/></testcase>
<testcase classname="org.SumTest" name="aborted"><skipped/></testcase>
<testcase classname="org.Extra" name="more"/>
</testsuite>"""


def test_each_result_is_traced_to_the_file_in_its_own_module():
    reports = {"b/target/surefire-reports/TEST-a.xml": REPORT, "b/TEST-cut.xml": "<testsuite><"}
    cases = jvm.read(jvm.surefire_results(reports), FILES, FILES.get)
    assert {test.removeprefix(PATH): case.outcome for test, case in cases.items()} == {
        "::adds[2]": "passed",
        "::Odd::rounds": "failed",
        "::Even": "error",
        "::off": "skipped",
        "::aborted": "skipped",
        "::Extra::more": "passed",
    }
    failed = cases[f"{PATH}::Odd::rounds"]
    assert failed.message == "IllegalStateException: no"
    assert "(b/src/main/java/org/Sum.java:7)" in failed.detail
    assert cases[f"{PATH}::Even"].group
    assert cases[f"{PATH}::off"].marked and not cases[f"{PATH}::aborted"].marked


@pytest.mark.parametrize(
    "output",
    [
        "[ERROR] A.java:[3,9] cannot find symbol\n  symbol:   method twice(int)\n" * 2,
        "A.java:3: error: cannot find symbol\n  secret(5);\n  ^\n  symbol: method twice(int)",
    ],
)
def test_a_compile_error_quotes_no_source(output):
    cases = jvm.build_failures(output)
    assert list(cases) == [".", "A.java"]
    case = cases["."]
    assert case.message == "It did not compile. A.java:3: cannot find symbol: method twice(int)"
    assert "secret" not in case.detail


def test_a_build_that_fails_for_another_cause_says_which():
    gradle = "* What went wrong:\nCould not resolve a:b.\n> Offline.\n\n* Try:\nAgain."
    assert (
        jvm.build_failures(gradle)["."].message
        == "The build failed. Could not resolve a:b. > Offline."
    )
    assert not jvm.build_failures("BUILD FAILURE\n[ERROR] There are test failures.")


def test_stubs_go_into_the_class_that_exists():
    present = "package a;\nclass A {\n  int f(int n) { return 1; }\n  enum Kind { ONE }\n}\n"
    contract = java.without_logic(
        "package a;\nimport java.util.List;\nclass A {\n  A(int n);\n  int f(int other);\n"
        "  List<A> f(long n) { return logic; }\n  enum Kind { ONE, TWO; int rank(); }\n"
        "  interface Shape { int area(); }\n}"
    )
    joined = java.add_stubs(present.encode(), contract.encode())
    assert not syntax.parse(syntax.JAVA, joined).has_error
    for kept in (b"import java.util.List;", b"return 1;", b"ONE, TWO", b"int area();"):
        assert joined.count(kept) == 1
    assert joined.count(b"not implemented") == 3
    assert b"logic" not in joined and b"other" not in joined


SUREFIRE = "<plugin><artifactId>maven-surefire-plugin</artifactId>{}</plugin>"


@pytest.mark.parametrize(
    ("name", "text", "weaker", "harmless"),
    [
        (b"pom.xml", "<properties>{}</properties>", "<skipTests>true</skipTests>", "<a>1</a>"),
        (b"pom.xml", SUREFIRE, "<configuration><skip>true</skip></configuration>", ""),
        (
            b"build.gradle",
            "a {{}}\n{}",
            "test { filter { exclude 'A' } }",
            "testImplementation 'a'",
        ),
        (b"build.gradle.kts", "a\n{}", "tasks.withType<Test> { ignoreFailures = true }", "b"),
    ],
)
def test_a_build_files_test_settings_are_told_from_the_rest(name, text, weaker, harmless):
    tests = mixed.SETTINGS[name].tests
    before = tests(text.format("").encode())
    assert tests(text.format(weaker).encode()) != before
    assert tests(text.format(harmless).encode()) == before


@pytest.mark.parametrize("runner", jvm.FORMATS)
def test_the_test_side_of_a_java_project(runner):
    sides = Sides(runner_profiles.shipped(runner), [])
    assert sides.belongs_to_tests(b"a/src/test/java/Helper.java")
    assert sides.belongs_to_tests(b"a/src/test/resources/pom.xml")
    assert not sides.belongs_to_tests(b"a/src/main/java/TestRunner.java")
    assert not sides.belongs_to_tests(b"a/pom.xml")


def test_a_wrapper_needs_no_installed_tool():
    assert runner_profiles.of(Settings(runner="maven")).programs == ("mvn", "java")
    wrapped = Settings(runner="maven", invocation="./mvnw verify")
    assert runner_profiles.of(wrapped).programs == ("java",)


def test_an_expected_exception_is_an_assertion():
    source = "@Test(expected = A.class)\nvoid a() {\n  f();\n}\n@Test\nvoid b() {\n  f();\n}\n"
    assert not assertions.asserts_nothing("T.java::a", {"T.java": source})
    assert assertions.asserts_nothing("T.java::b", {"T.java": source})
