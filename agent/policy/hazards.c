#include "policy/hazards.h"

#include <fnmatch.h>
#include <string.h>

#include "base/file.h"

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Patterns of fnmatch(3). Those that hazard_examples() uses may have no wildcard but `*`. */
/* clang-format off */
static const struct {
	const char *const *absolute, *const *in_home, *const *anywhere;
} places[HAZARD_COUNT] = {
	[HAZARD_CREDENTIAL] = {
		.absolute = LIST(
			"/etc/shadow*", "/etc/gshadow*", "/etc/ssh/ssh_host_*_key",
			"/etc/ssl/private", "/etc/pki/tls/private", "/etc/krb5.keytab",
			"/etc/kubernetes", "/etc/letsencrypt/archive", "/etc/apt/auth.conf*",
			"/run/secrets", "/run/credentials", "/var/lib/kubelet"),
		.in_home = LIST(
			".npmrc", ".m2/settings.xml", ".gradle/gradle.properties",
			".gem/credentials", ".config/git/credentials",
			".config/containers/auth.json", ".cache/huggingface/token",
			".local/share/keyrings", ".password-store", ".terraform.d", ".my.cnf",
			".mozilla", ".config/google-chrome"),
		/* What the policy no-credentials denies. */
		.anywhere = LIST(
			".ssh", ".aws", ".gnupg", ".azure", ".netrc", ".git-credentials", ".pypirc",
			".pgpass", ".vault-token", ".config/gcloud", ".config/gh",
			".cargo/credentials", ".cargo/credentials.toml", ".docker/config.json",
			".kube/config"),
	},
	[HAZARD_CONTROL_SOCKET] = {
		.absolute = LIST(
			"/run/docker.sock", "/run/podman/podman.sock",
			"/run/containerd/containerd.sock*", "/run/crio/crio.sock",
			"/run/buildkit/buildkitd.sock", "/run/systemd/private",
			"/run/dbus/system_bus_socket", "/run/libvirt/libvirt-sock",
			"/run/snapd.socket", "/run/user/*/bus", "/run/user/*/systemd/private",
			"/run/user/*/docker.sock", "/run/user/*/podman/podman.sock",
			"/var/lib/lxd/unix.socket", "/var/lib/incus/unix.socket",
			"/var/snap/lxd/common/lxd/unix.socket"),
		.in_home = LIST(".docker/run/docker.sock"),
		.anywhere = LIST("docker.sock", "podman.sock", "containerd.sock", "crio.sock"),
	},
	[HAZARD_SYSTEM] = {
		.absolute = LIST(
			"/bin", "/sbin", "/lib", "/lib32", "/lib64", "/usr", "/etc", "/boot",
			"/sys", "/proc/sys", "/proc/sysrq-trigger", "/run/systemd", "/run/udev",
			"/var/spool/cron", "/var/lib/dpkg", "/var/lib/rpm", "/var/lib/docker",
			"/var/lib/containers",
			/* /etc/resolv.conf may lead here, and every sandbox's lookups follow it. */
			"/run/resolvconf", "/run/NetworkManager", "/run/netconfig", "/run/connman",
			"/mnt/wsl/resolv.conf"),
		.in_home = LIST(
			".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".gitconfig",
			"bin", ".local/bin", ".local/lib", ".cargo/bin", ".cargo/config.toml",
			".rustup", ".config/git", ".config/systemd", ".config/autostart"),
	},
	[HAZARD_SHARED] = {
		.absolute = LIST(
			"/", "/dev", "/home", "/media", "/mnt", "/opt", "/proc", "/run",
			"/run/lock", "/run/user", "/run/user/*", "/srv", "/var", "/var/cache",
			"/var/lib", "/var/log", "/var/spool", "/var/mail"),
		.in_home = LIST(
			"", ".cache", ".cache/pip", ".config", ".local", ".local/share", ".cargo",
			".cargo/registry", ".npm", ".m2", ".m2/repository", ".gradle"),
	},
	[HAZARD_RESOLVER] = {
		.absolute = LIST(
			"/run/systemd/resolve/io.systemd.Resolve*", "/run/avahi-daemon/socket",
			"/run/nscd/socket", "/var/run/nscd/socket"),
	},
	[HAZARD_DEVICE] = {
		.absolute = LIST(
			"/dev/[hsv]d[a-z]*", "/dev/xvd[a-z]*", "/dev/nvme*n[0-9]*", "/dev/mmcblk*",
			"/dev/loop[0-9]*", "/dev/dm-*", "/dev/md[0-9]*", "/dev/s[gr][0-9]*",
			"/dev/tty[0-9S]*", "/dev/vcs*", "/dev/console"),
	},
};
/* clang-format on */

const char *const metadata_addresses[] = {
	"169.254.169.254", "169.254.170.2",   "169.254.170.23", "100.100.100.200",
	"168.63.129.16",   "[fd00:ec2::254]", "[fd00:ec2::23]", NULL,
};

static bool matches(const char *const *patterns, const char *text, int flags)
{
	for (; patterns && *patterns; patterns++)
		if (fnmatch(*patterns, text, FNM_PATHNAME | flags) == 0)
			return true;
	return false;
}

size_t hazard_home_length(const char *path, const char *home)
{
	if (home && strlen(home) > 1 && path_is_within(path, home))
		return strlen(home);
	if (path_is_within(path, "/root"))
		return strlen("/root");
	if (strncmp(path, "/home/", strlen("/home/")) == 0)
		return strchrnul(path + strlen("/home/"), '/') - path;
	return 0;
}

/* Whether no-credentials denies a file of this name. A directory of that name is harmless. */
static bool is_credential_file(const char *name)
{
	return matches(LIST("*.env", ".env.*", ".envrc", "id_[rd]sa", "id_ecdsa", "id_ed25519",
			    "id_*_sk"),
		       name, 0) &&
	       !matches(LIST("*.example", "*.sample", "*.template", "*.dist", ".env.test",
			     ".env.testing", "example.env", "sample.env", "template.env",
			     "test.env", "go.env"),
			name, 0);
}

bool hazard_at(enum hazard hazard, const char *path, const char *home)
{
	int beneath = hazard == HAZARD_SHARED ? 0 : FNM_LEADING_DIR;
	const char *rest = path + hazard_home_length(path, home);

	if (hazard == HAZARD_SYSTEM && matches(LIST("/usr/src", "/usr/local/src"), path, beneath))
		return false;
	if (matches(places[hazard].absolute, path, beneath) ||
	    (rest > path && matches(places[hazard].in_home, rest + (*rest == '/'), beneath)))
		return true;
	for (const char *at = path; places[hazard].anywhere && (at = strchr(at, '/'));)
		if (matches(places[hazard].anywhere, ++at, beneath))
			return true;
	return hazard == HAZARD_CREDENTIAL && is_credential_file(basename(path));
}

bool hazard_in_name(const char *path)
{
	return matches(LIST("*.key", "*key*.pem", "*.p12", "*.pfx", "*.keytab", "token", "*.token",
			    "credentials", "credentials.json", "secrets.json", "secrets.y*ml"),
		       basename(path), 0);
}

static void add_examples(const char *const *patterns, const char *home, struct strings *out)
{
	for (; patterns && *patterns; patterns++) {
		char *path = xasprintf("%s%s%s", home ? home : "", home ? "/" : "", *patterns);
		char *star = strchr(path + (home ? strlen(home) : 0), '*');

		if (star)
			*star = star[1] ? '0' : '\0';
		VEC_PUSH(out, path);
	}
}

void hazard_examples(enum hazard hazard, const char *home, struct strings *out)
{
	if (home)
		add_examples(places[hazard].anywhere, home, out);
	add_examples(home ? places[hazard].in_home : places[hazard].absolute, home, out);
}

static bool lies_above(const char *const *patterns, const char *directory)
{
	for (; patterns && *patterns; patterns++)
		if (path_is_within(*patterns, directory))
			return true;
	return false;
}

bool hazard_is_wide(const char *directory, const char *home)
{
	size_t length = hazard_home_length(directory, home);

	if (hazard_at(HAZARD_SHARED, directory, home) ||
	    (home && path_is_within(home, directory)) ||
	    matches(LIST("/tmp", "/var/tmp", "/dev/shm", "/usr", "/usr/*bin", "/usr/local",
			 "/usr/local/*bin", "/sys", "/proc/sys"),
		    directory, 0))
		return true;
	for (enum hazard hazard = HAZARD_CREDENTIAL; hazard <= HAZARD_CONTROL_SOCKET; hazard++)
		if (lies_above(places[hazard].absolute, directory) ||
		    (length && (lies_above(places[hazard].in_home, directory + length + 1) ||
				lies_above(places[hazard].anywhere, directory + length + 1))))
			return true;
	return false;
}

bool address_contains(const struct address *outer, const struct address *inner)
{
	if (outer->host != inner->host || (outer->host != HOST_IPV4 && outer->host != HOST_IPV6) ||
	    outer->prefix > inner->prefix)
		return false;
	for (unsigned bit = 0; bit < outer->prefix; bit++)
		if ((outer->bytes[bit / 8] ^ inner->bytes[bit / 8]) & 0x80 >> bit % 8)
			return false;
	return true;
}
