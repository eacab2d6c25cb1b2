import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Makes a broker behave as a rented one: it keeps some topic settings to itself, and takes tokens that are no JWTs. */
public class Managed implements CreateTopicPolicy, AuthenticateCallbackHandler {
    private Path log;

    private record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
            implements OAuthBearerToken {}

    @Override
    public void validate(RequestMetadata request) {
        if (request.topic().startsWith("__")) {
            return;
        }
        if (request.configs().containsKey("delete.retention.ms")) {
            throw new PolicyViolationException("delete.retention.ms cannot be set");
        }
        if (request.configs().containsKey("segment.bytes") || request.configs().containsKey("flush.ms")) {
            throw new PolicyViolationException("Ask the platform team");
        }
    }

    /** Takes any token for three seconds, and writes it down. */
    @Override
    public void handle(Callback[] callbacks) throws IOException {
        if (callbacks[0] instanceof OAuthBearerValidatorCallback shown) {
            Files.writeString(log, shown.tokenValue() + "\n", StandardOpenOption.CREATE, StandardOpenOption.APPEND);
            shown.token(new Token(shown.tokenValue(), Set.of(), System.currentTimeMillis() + 3000, "tenant", null));
        }
    }

    @Override
    public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> entries) {
        log = Path.of((String) entries.get(0).getOptions().get("tokens"));
    }

    @Override
    public void configure(Map<String, ?> settings) {}

    @Override
    public void close() {}
}
