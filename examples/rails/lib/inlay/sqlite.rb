# frozen_string_literal: true

module Inlay
  # Loads the files that database.yml lists under `extensions`. Rails has no public hook for a new connection.
  module SQLite
    private

    def configure_connection
      super
      driver = raw_connection
      driver.enable_load_extension(true)
      @config.fetch(:extensions, []).each { |path| driver.load_extension(Rails.root.join(path).to_s) }
      driver.enable_load_extension(false)
    end
  end
end
