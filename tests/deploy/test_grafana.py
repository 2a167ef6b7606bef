"""What the compose file tells Grafana. Its stand-in has no Grafana, so this reads the settings."""

import yaml
from processes import ROOT


def test_visitors_only_read_and_only_under_the_published_address() -> None:
    service = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["telemetry"]
    settings = service["environment"]
    # Some versions of the image override the role unless both are given.
    assert (settings["GF_AUTH_ANONYMOUS_ENABLED"], settings["GF_AUTH_ANONYMOUS_ORG_ROLE"]) == ("true", "Viewer")
    assert (settings["GF_AUTH_BASIC_ENABLED"], settings["GF_AUTH_DISABLE_LOGIN_FORM"]) == ("false", "true")

    (published,) = service["ports"]
    port = published.removeprefix("127.0.0.1:").removesuffix(":3000")
    assert settings["GF_SERVER_ENFORCE_DOMAIN"] == "true"
    # Any other name is sent here.
    assert settings["GF_SERVER_ROOT_URL"] == f"http://{settings['GF_SERVER_DOMAIN']}:{port}/"
