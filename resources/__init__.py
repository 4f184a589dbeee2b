"""All that speaks to an engine, and the settings that say where the engines are."""
