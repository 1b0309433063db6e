# shellcheck shell=bash
# status: 1
# intent: why did the service stop
# wanted: For input string: "80a"
# wanted: Shop.port(Shop.java:3)
# wanted: could not start
cat >Shop.java <<'END'
import java.util.logging.*;
public class Shop {
    static int port() { return Integer.parseInt("80a"); }
    static void wire(int depth) {
        if (depth > 0) wire(depth - 1);
        else try { port(); } catch (RuntimeException e) { throw new IllegalArgumentException("bad settings", e); }
    }
    public static void main(String[] names) {
        for (String name : names) Logger.getLogger("shop").log(Level.WARNING, name + " is slow, retrying", new java.io.IOException("timed out"));
        try { wire(40); } catch (RuntimeException e) { throw new IllegalStateException("could not start", e); }
    }
}
END
names 90 | xargs java Shop.java || exit 1
