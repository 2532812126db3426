! Heat conduction in a soil column, driven by daily air temperature and sunshine.
!
! Reads the namelist column.nml and weather.csv from the working folder, and writes the daily
! mean temperatures at 5 cm and 50 cm to soil.csv.
program column
  use iso_fortran_env, only: dp => real64, error_unit
  implicit none

  integer, parameter :: layers = 150, steps_per_day = 24, shallow = 3, deep = 26
  real(dp), parameter :: dz = 0.02_dp, dt = 86400.0_dp / steps_per_day

  real(dp) :: conductivity = -1  ! W/m/K
  real(dp) :: heat_capacity = -1 ! J/m3/K
  real(dp) :: exchange = -1      ! between surface and air, W/m2/K
  real(dp) :: absorptance = -1   ! share of the sunshine that heats the surface
  real(dp) :: deep_temperature   ! at 3 m, and everywhere at the start, degC
  namelist /soil/ conductivity, heat_capacity, exchange, absorptance, deep_temperature

  real(dp) :: temperature(layers), mean(layers), air, sunshine
  character(10) :: date
  integer :: input, output, status, step

  open (newunit=input, file="column.nml", status="old", action="read")
  read (input, nml=soil)
  close (input)
  if (min(conductivity, heat_capacity, exchange) <= 0 .or. absorptance < 0) then
    write (error_unit, "(a)") "column.nml: a soil property is missing or not positive"
    stop 1
  end if

  open (newunit=input, file="weather.csv", status="old", action="read")
  open (newunit=output, file="soil.csv", status="replace", action="write")
  read (input, *)
  write (output, "(a)") "date,t_5cm,t_50cm"
  temperature = deep_temperature
  do
    read (input, *, iostat=status) date, air, sunshine
    if (is_iostat_end(status)) exit
    if (status /= 0) error stop "weather.csv: a row is not date,air,sunshine"
    mean = 0
    do step = 1, steps_per_day
      call advance(air + absorptance * sunshine / exchange)
      mean = mean + temperature / steps_per_day
    end do
    write (output, "(a, 2(',', es20.12))") date, mean(shallow), (mean(deep - 1) + mean(deep)) / 2
  end do

contains

  ! One backward Euler step, by the Thomas algorithm. Sunshine acts as warmer air would.
  subroutine advance(effective_air)
    real(dp), intent(in) :: effective_air
    real(dp) :: conductance(0:layers), diagonal(layers), right(layers), storage, ratio
    integer :: k

    conductance = conductivity / dz
    conductance(0) = 1 / (1 / exchange + dz / (2 * conductivity))
    conductance(layers) = 2 * conductivity / dz
    storage = heat_capacity * dz / dt
    diagonal = storage + conductance(:layers - 1) + conductance(1:)
    right = storage * temperature
    right(1) = right(1) + conductance(0) * effective_air
    right(layers) = right(layers) + conductance(layers) * deep_temperature
    do k = 2, layers
      ratio = conductance(k - 1) / diagonal(k - 1)
      diagonal(k) = diagonal(k) - ratio * conductance(k - 1)
      right(k) = right(k) + ratio * right(k - 1)
    end do
    temperature(layers) = right(layers) / diagonal(layers)
    do k = layers - 1, 1, -1
      temperature(k) = (right(k) + conductance(k) * temperature(k + 1)) / diagonal(k)
    end do
  end subroutine advance

end program column
