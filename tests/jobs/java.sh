#!/bin/sh
# javac, then java with a temporary file and a loopback server of its own.
set -eu
cat >Main.java <<'END'
import java.net.*;

public class Main {
    public static void main(String[] args) throws Exception {
        java.io.File.createTempFile("job", ".txt").delete();
        ServerSocket server = new ServerSocket(0);
        new Socket("127.0.0.1", server.getLocalPort()).close();
        System.out.println("finished");
    }
}
END
javac -d classes Main.java
java -cp classes Main
