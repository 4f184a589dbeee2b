def test_init_without_a_folder_makes_the_project_here(site):
    assert "cd " not in site.dwh("init").stdout
    assert (site.folder / "sql/project.yaml").is_file()
