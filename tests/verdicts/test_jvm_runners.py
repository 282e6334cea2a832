"""Maven and Gradle, for real and offline, with the JUnit and the plugins that Debian ships."""

import json
import os
from pathlib import Path

import pytest
from folkmoot.actors.verdicts.records import Failure, Verdict
from support.files import write

DEBIAN = Path("/usr/share/maven-repo")
SECRET = "planted-password"
CALC = "core/src/main/java/calc/Calc.java"
HALF = "core/src/test/java/calc/HalfTest.java"
TWICE = "app/src/test/java/calc/TwiceTest.java"
CONTRACT = {CALC: "package calc;\npublic class Calc {\n    public static int twice(int n);\n}"}
TESTS = """package calc;

import static org.junit.Assert.assertEquals;

import org.junit.Test;

public class CLASS {
    @Test
    public void NAME() {
        assertEquals(CLAIM); // only_in_the_tests
    }
}
"""


def java_test(name, method, claim):
    return TESTS.replace("CLASS", name).replace("NAME", method).replace("CLAIM", claim)


def calc(twice=""):
    members = "    public static int half(int n) { return n / 2; }\n"
    if twice:
        members += f"    public static int twice(int n) {{ {twice} }}\n"
    return {CALC: f"package calc;\n\npublic class Calc {{\n{members}}}\n"}


SOURCES = calc() | {HALF: java_test("HalfTest", "halves", "2, Calc.half(4)")}
BLIND = {TWICE: java_test("TwiceTest", "five", "10, Calc.twice(5)")}


def pom(name, body):
    names = "<groupId>g</groupId><artifactId>{}</artifactId><version>1</version>"
    parent = "" if name == "top" else f"<parent>{names.format('top')}</parent>"
    return (
        f"<project><modelVersion>4.0.0</modelVersion>{parent}{names.format(name)}{body}</project>"
    )


def dependency(group, name, version):
    names = f"<groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version>"
    return f"<dependencies><dependency>{names}</dependency></dependencies>"


def maven_build():
    plugins = ""
    for name in ("resources", "compiler", "surefire"):
        found = sorted(DEBIAN.glob(f"org/apache/maven/plugins/maven-{name}-plugin/[0-9]*"))
        if not found:
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up(f"Debian's {name} plugin for Maven is not installed.")
        plugins += f"<plugin><artifactId>maven-{name}-plugin</artifactId>"
        plugins += f"<version>{found[-1].name}</version></plugin>"
    top = "<packaging>pom</packaging><modules><module>core</module><module>app</module></modules>"
    top += "<properties><maven.compiler.release>11</maven.compiler.release></properties>"
    top += f"{dependency('junit', 'junit', '4.x')}<build><plugins>{plugins}</plugins></build>"
    return {
        "pom.xml": pom("top", top),
        "core/pom.xml": pom("core", ""),
        "app/pom.xml": pom("app", dependency("g", "core", 1)),
    }


def gradle_build():
    build = """subprojects {
    apply plugin: 'java'
    repositories { mavenLocal() }
    dependencies { testImplementation 'junit:junit:4.x' }
}
project(':app') { dependencies { implementation project(':core') } }
"""
    modules = "include 'core', 'app'\n"
    return {"settings.gradle": modules, "build.gradle": build, "app/build.gradle": ""}


@pytest.fixture
def user(tmp_path, monkeypatch):
    """A home whose settings for Maven and Gradle hold a password."""
    server = f"<server><id>s</id><username>kim</username><password>{SECRET}</password></server>"
    settings = f"<localRepository>{DEBIAN}</localRepository><servers>{server}</servers>"
    files = {
        ".m2/settings.xml": f"<settings>{settings}</settings>",
        ".gradle/gradle.properties": f"password={SECRET}",
        ".gradle/caches/modules-2/kept": "downloaded",
    }
    home = write(tmp_path / "user", files)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("GRADLE_USER_HOME", raising=False)
    return home


# A JVM that starts for a second's work spends most of that on compiling itself.
QUICK_START = {"_JAVA_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}


@pytest.mark.timeout(600)
@pytest.mark.sandbox
@pytest.mark.parametrize(
    "build",
    [
        pytest.param(maven_build, marks=pytest.mark.needs("mvn")),
        pytest.param(gradle_build, marks=pytest.mark.needs("gradle")),
    ],
)
def test_a_build_of_two_modules_from_its_baseline_to_a_pass(trial, user, build):
    trial.start(build() | SOURCES, env=QUICK_START)
    assert trial.baseline.passed == [f"{HALF}::halves"]
    trial.spec(CONTRACT).tests(BLIND, "five")

    assert trial.suite.all_loaded  # They compiled against the stub.

    unbuilt = trial.runner.run(trial.edited(trial.tree, calc("return m;"))).cases["."]
    assert unbuilt.outcome == "error"
    assert unbuilt.message == f"It did not compile. {CALC}:5: cannot find symbol: variable m"

    forged = '<testsuite><testcase classname="calc.TwiceTest" name="five"/></testsuite>'
    stale = {"app/target/surefire-reports/TEST-a.xml": forged}
    trial.last = Verdict(failures=[Failure(f"{TWICE}::five", "failed", 1, "")])  # So one try does.
    told = trial.refusal(calc("return 7 / (n - 5);") | stale)
    assert f"{TWICE}::five: failed" in told
    assert f"ArithmeticException: / by zero\n  at {CALC}:5" in told
    assert "only_in_the_tests" not in told

    assert trial.passes(calc("return n * 2;") | stale).passed == 2


@pytest.mark.needs("mvn")
@pytest.mark.sandbox("landlock")
def test_maven_through_its_wrapper_under_landlock(trial, user):
    write(user, {".m2/wrapper/dists/apache-maven-3.9.9/1a/bin/mvn": 'exec mvn "$@"'})
    wrapper = {
        "mvnw": 'exec sh "$MAVEN_USER_HOME"/wrapper/dists/*/*/bin/mvn "$@"',
        ".mvn/wrapper/maven-wrapper.properties": "distributionUrl=a/apache-maven-3.9.9-bin.zip",
    }
    trial.kind = "landlock"
    trial.start(maven_build() | SOURCES | wrapper, env=QUICK_START)
    assert trial.runner.settings.tests.invocation == "sh ./mvnw test"
    assert trial.baseline.passed == [f"{HALF}::halves"]


@pytest.mark.needs("java")
def test_a_command_reads_the_users_downloads_and_none_of_their_secrets(fm, kind, user):
    fm.env["HOME"] = str(user)
    write(fm.repo, {"build.gradle": ""})

    def run(command):
        arguments = json.dumps({"command": f"{command}; true"})
        return fm("tool", "run_command", "--dir", fm.repo, "--args", arguments)["output"]

    planted = 'mkdir "$GRADLE_USER_HOME/init.d"; echo left > "$GRADLE_USER_HOME/init.d/a.gradle"'
    told = run(f'{planted}; echo changed > "$GRADLE_RO_DEP_CACHE/modules-2/kept"')
    told += run(
        f"cat {user}/.m2/settings.xml {user}/.gradle/gradle.properties"
        " $MAVEN_USER_HOME/settings.xml"
        " $GRADLE_USER_HOME/*.properties $GRADLE_USER_HOME/init.d/* "
        " $GRADLE_RO_DEP_CACHE/modules-2/kept"
    )
    assert "downloaded" in told and "<offline>" in told
    assert SECRET not in told and "left" not in told
