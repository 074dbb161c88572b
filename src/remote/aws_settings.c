#include "remote/aws_settings.h"

#include "remote/s3_xml.h"

int ck_aws_profile_read(struct ck_aws_profile *profile, const struct ck_aws_settings *settings,
                        struct ck_arena *arena, struct ck_error *err)
{
    const char *name = settings->profile;
    if (ck_aws_section_read(&profile->credentials, settings->credentials_file, NULL, name, arena, err) < 0)
        return -1;
    return ck_aws_section_read(&profile->config, settings->config_file, "profile", name, arena, err);
}

const char *ck_aws_profile_get(const struct ck_aws_profile *profile, const char *name)
{
    const char *value = ck_aws_section_get(&profile->credentials, name);
    return value ? value : ck_aws_section_get(&profile->config, name);
}

/* Returns a variable of the environment if it is set, or else `fallback`. */
static const char *variable_or(const char *variable, const char *fallback)
{
    const char *value = ck_environment(variable);
    return value ? value : fallback;
}

static int find_endpoint(struct ck_aws_settings *settings, const struct ck_aws_profile *profile,
                         struct ck_arena *scratch, struct ck_error *err)
{
    const char *ignore = variable_or("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
                                     ck_aws_profile_get(profile, "ignore_configured_endpoint_urls"));
    if (ignore && strcasecmp(ignore, "true") == 0)
        return 0;
    settings->endpoint = variable_or("AWS_ENDPOINT_URL_S3", ck_environment("AWS_ENDPOINT_URL"));
    const char *name = ck_aws_profile_get(profile, "services");
    if (!settings->endpoint && name) {
        struct ck_aws_section services;
        if (ck_aws_section_read(&services, settings->config_file, "services", name, scratch, err) < 0)
            return -1;
        if (!services.exists)
            return ck_fail(err, CK_USAGE, "%s lacks the [services] section that the AWS profile %s names",
                           settings->config_file, settings->profile);
        settings->endpoint = ck_aws_section_get(&services, "s3.endpoint_url");
    }
    if (!settings->endpoint)
        settings->endpoint = ck_aws_profile_get(profile, "endpoint_url");
    return 0;
}

/* No message quotes a value, since a stray indent makes a secret part of the value above it. */
static int check_settings(const struct ck_aws_settings *settings, struct ck_error *err)
{
    const char *endpoint = settings->endpoint;
    if (endpoint &&
        (!ck_matches_any(endpoint, "http://[!/]* https://[!/]*") || strpbrk(endpoint, " \t\r\n?#@")))
        return ck_fail(err, CK_USAGE,
                       "S3's endpoint must be like https://HOST:PORT, with no user, query or comment; check "
                       "AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL and the endpoint_url of the AWS profile %s",
                       settings->profile);
    if (settings->region && !ck_s3_is_plain_word(settings->region))
        return ck_fail(err, CK_USAGE,
                       "the region must be one word like us-east-1, with no quotes or comment; check "
                       "AWS_REGION, AWS_DEFAULT_REGION and the region of the AWS profile %s",
                       settings->profile);
    return 0;
}

/* Replaces a string, unless it is NULL, with a copy in the arena. Returns false if memory runs out. */
static bool keep(struct ck_arena *arena, const char **string)
{
    if (!*string)
        return true;
    *string = ck_arena_printf(arena, "%s", *string);
    return *string != NULL;
}

static int read_profile_settings(struct ck_aws_settings *settings, struct ck_arena *arena,
                                 struct ck_arena *scratch, struct ck_error *err)
{
    struct ck_aws_profile profile;
    if (ck_aws_profile_read(&profile, settings, scratch, err) < 0)
        return -1;
    if (strcmp(settings->profile, "default") != 0 && !profile.credentials.exists && !profile.config.exists)
        return ck_fail(
            err, CK_USAGE, "AWS_PROFILE names a profile, but %s has no [%s] and %s has no [profile %s]",
            settings->credentials_file, settings->profile, settings->config_file, settings->profile);
    settings->region =
        variable_or("AWS_REGION", variable_or("AWS_DEFAULT_REGION", ck_aws_profile_get(&profile, "region")));
    const char *style = ck_aws_profile_get(&profile, "s3.addressing_style");
    if (style && strcmp(style, "path") == 0)
        settings->style = CK_AWS_PATH_STYLE;
    if (style && strcmp(style, "virtual") == 0)
        settings->style = CK_AWS_VIRTUAL_STYLE;
    if (find_endpoint(settings, &profile, scratch, err) < 0 || check_settings(settings, err) < 0)
        return -1;
    const char *ca_file = variable_or("AWS_CA_BUNDLE", ck_aws_profile_get(&profile, "ca_bundle"));
    if (ca_file && !(settings->ca_file = ck_absolute_path(arena, ca_file, err)))
        return -1;
    return keep(arena, &settings->region) && keep(arena, &settings->endpoint) ? 0 : ck_no_memory(err);
}

int ck_aws_settings_read(struct ck_aws_settings *settings, struct ck_arena *arena, struct ck_error *err)
{
    *settings = (struct ck_aws_settings){
        /* The order is that of AWS CLI 2 (awscli/botocore/configprovider.py). boto3 has the reverse. */
        .profile = variable_or("AWS_PROFILE", variable_or("AWS_DEFAULT_PROFILE", "default")),
        .credentials_file =
            ck_absolute_path(arena, variable_or("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"), err),
        .config_file = ck_absolute_path(arena, variable_or("AWS_CONFIG_FILE", "~/.aws/config"), err),
        .folder = ck_absolute_path(arena, ".", err)};
    if (!settings->credentials_file || !settings->config_file || !settings->folder ||
        !keep(arena, &settings->profile))
        return ck_no_memory(err);
    struct ck_arena scratch = {0};
    int rc = read_profile_settings(settings, arena, &scratch, err);
    ck_arena_free(&scratch);
    return rc;
}

/* A certificate for *.HOST does not cover a bucket with a dot in its name. */
static bool fits_in_host(const char *bucket)
{
    return !bucket[strspn(bucket, "abcdefghijklmnopqrstuvwxyz0123456789-")];
}

static bool is_numeric_host(const char *host)
{
    return *host == '[' || strspn(host, "0123456789.") == strcspn(host, ":/");
}

static const char *domain_of(const char *region)
{
    if (ck_after(region, "cn-"))
        return "amazonaws.com.cn";
    return ck_after(region, "eusc-") ? "amazonaws.eu" : "amazonaws.com";
}

bool ck_aws_add_bucket_address(struct ck_buffer *url, const struct ck_aws_settings *settings,
                               const char *region, const char *bucket)
{
    const char *endpoint = settings->endpoint;
    const char *host = endpoint ? strstr(endpoint, "://") + strlen("://") : NULL;
    bool is_virtual =
        fits_in_host(bucket) && (host ? settings->style == CK_AWS_VIRTUAL_STYLE && !is_numeric_host(host)
                                      : settings->style != CK_AWS_PATH_STYLE);
    ck_buffer_puts(url, ck_after(endpoint, "http://") ? "http://" : "https://");
    if (is_virtual)
        ck_buffer_printf(url, "%s.", bucket);
    if (host)
        ck_buffer_add(url, host, strlen(host) - ck_ends_with(host, "/"));
    else
        ck_buffer_printf(url, "s3.%s.%s", region, domain_of(region));
    if (!is_virtual)
        ck_buffer_printf(url, "/%s", bucket);
    return !is_virtual;
}
