# frozen_string_literal: true

require 'rails'
require 'active_record/railtie'
require 'rails/test_unit/railtie'

module Shop
  # As little of Rails as a model and its tests need.
  class Application < Rails::Application
    config.load_defaults 6.1
    config.root = File.expand_path('..', __dir__)
    config.eager_load = false
  end
end
