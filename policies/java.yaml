# javac, java, Maven and Gradle, in the working directory.
# For a JDK under your home, extend this with, say, exec.allow: $USER_HOME/.sdkman/candidates
version: 1
name: java
extends: eval

vars:
  # Name your own with --var. No name under .invalid exists, so until then nothing is in reach.
  JAVA_INDEX: java-index.invalid

network:
  allow: ["$JAVA_INDEX:443"]

files:
  read: [/etc/maven]

env:
  keep: [JAVA_HOME, CLASSPATH]
  set:
    # Java takes its home from /etc/passwd, not from the environment.
    MAVEN_OPTS: -Duser.home=$HOME
    GRADLE_USER_HOME: $HOME/.gradle
