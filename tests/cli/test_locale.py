"""Paths and text are UTF-8 under an ASCII locale too."""

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def test_text_and_paths_beyond_ascii(site):
    site.write("clé/é.env", "A=é\n")
    site.write(
        "config.toml",
        """
        [source.a]
        description = "café"
        command = "echo $A ✓; exit 1"
        working_directory = "clé"
        env_file = "clé/é.env"
        """,
    )
    site.cli("install", "--config", site.config, env=ASCII)
    assert site.cli("run", "a", code=1, env=ASCII).stdout == "é ✓\n"
    assert "é ✓" in site.cli("history", env=ASCII).stdout
